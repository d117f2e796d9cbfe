# Writes librespite's version script to OUTPUT.
#
# The other libraries call the engine's private functions and read its structs, so that a process
# has one engine. Those symbols get a version that is a digest of the HEADERS that declare them, and
# the loader then refuses a library that was built against any others.
foreach(header ${HEADERS})
  file(SHA256 ${header} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
string(SUBSTRING ${digest} 0 16 digest)
file(WRITE ${OUTPUT} "RESPITE_PRIVATE_${digest} { global: rsp_*; };\n")
