respite_tool(bench-engine SOURCES engine.c)
