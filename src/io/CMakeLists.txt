respite_find(libuv openssl libcares)
respite_part(respite-io respite-curl-static PkgConfig::libuv PkgConfig::openssl PkgConfig::libcares)
