respite_find(jansson)
respite_part(respite-check respite-config-static PkgConfig::jansson)
