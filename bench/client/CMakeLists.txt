respite_tool(bench-client SOURCES client.c LINK respite-curl-static)
