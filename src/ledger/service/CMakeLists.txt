respite_part(respite-ledger-service respite-ledger-static respite-curl-static respite-config-static)
