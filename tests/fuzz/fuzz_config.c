/*
 * A configuration file either loads or is refused by name. The same bytes, as a path, normalise to
 * one with no way left to climb out of a route.
 */
#include "config/route.h"
#include "fuzz/fuzz.h"

static void try_file(rsp_text text)
{
    respite_error error = {0};
    respite_config *config = rsp_config_parse("fuzz.yaml", text, NULL, &error);
    if (!config) {
        REQUIRE(strstr(error.message, "fuzz.yaml"));
        return;
    }
    REQUIRE(config->dependency_count > 0);
    for (size_t i = 0; i < config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &config->dependencies[i];
        REQUIRE(rsp_config_find(config, dependency->name, NULL) == dependency);
        REQUIRE(rsp_policy_check(dependency->scope.policy, NULL) == RESPITE_OK);
    }
    respite_config_free(config);
}

static void try_path(rsp_text target)
{
    char normal[RSP_MAX_PREFIX];
    size_t size = rsp_path_normalise(rsp_target_path(target), normal);
    REQUIRE(size <= RSP_MAX_PREFIX);
    REQUIRE(!memmem(normal, size, "/../", 4) && !memmem(normal, size, "/./", 3));
    REQUIRE(!memmem(normal, size, "//", 2));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_file(fuzz_text(data, size));
    try_path(fuzz_text(data, size));
    return 0;
}
