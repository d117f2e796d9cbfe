# It takes a database's location, so test_transactions.py runs it rather than ctest.
respite_find(sqlite3 libpq)
respite_tool(transaction-test SOURCES transaction_test.c transaction_faults.c application.c
             LINK respite-ledger-static failing-alloc PkgConfig::cmocka PkgConfig::sqlite3
             PkgConfig::libpq)
