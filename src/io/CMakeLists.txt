respite_find(libuv openssl)
respite_part(respite-io respite-curl-static PkgConfig::libuv PkgConfig::openssl)
