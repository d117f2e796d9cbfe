respite_tool(bench-ledger SOURCES growth.c LINK respite-ledger-static)
respite_tool(bench-offer SOURCES offer.c)
