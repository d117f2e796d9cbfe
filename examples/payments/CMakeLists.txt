# Outside this repository: find_package(respite REQUIRED), and pkg_check_modules() for the rest.
respite_find(libmicrohttpd jansson sqlite3 libpq)
add_executable(example-payments main.c server.c routes.c exchange.c charges.c carts.c customers.c faults.c
               pool.c database.c database_sqlite.c database_postgres.c)
target_link_libraries(example-payments PRIVATE respite::ledger_static PkgConfig::libmicrohttpd
                      PkgConfig::jansson PkgConfig::sqlite3 PkgConfig::libpq Threads::Threads)
