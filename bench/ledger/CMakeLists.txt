respite_tool(bench-ledger SOURCES ledger.c LINK respite-ledger-static)
