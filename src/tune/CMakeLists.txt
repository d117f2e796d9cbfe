respite_find(jansson yajl)
respite_part(respite-tune respite-check respite-sim PkgConfig::jansson PkgConfig::yajl m)
