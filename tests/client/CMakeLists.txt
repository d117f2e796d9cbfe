# Each case needs servers, so pytest starts it: see test_client.py.
respite_find(jansson)
respite_tool(client-cases
             SOURCES main.c cases_perform.c cases_pool.c cases_handles.c cases_memory.c
                     cases_script.c
             LINK respite-curl-static respite-config-static respite-ledger-static failing-alloc
                  PkgConfig::cmocka PkgConfig::jansson)
