#include "base/libraries.h"

#include "base/error.h"

#ifdef RSP_IS_SHARED
/* For each library, a function that it has always had, and a mark that 0.1.0 lacks. Only their
 * addresses are used, which are null for a symbol that nothing in the process defines. */
#define WEAK __attribute__((weak))
WEAK void respite_perform(void);
WEAK void respite_config_load(void);
WEAK void respite_ledger_open(void);
WEAK void rsp_curl_shares_engine(void);
WEAK void rsp_config_shares_engine(void);
WEAK void rsp_ledger_shares_engine(void);

static const char *find_outdated(void)
{
    if (respite_perform && !rsp_curl_shares_engine)
        return "curl";
    if (respite_config_load && !rsp_config_shares_engine)
        return "config";
    if (respite_ledger_open && !rsp_ledger_shares_engine)
        return "ledger";
    return NULL;
}
#else
/* Archives are chosen together, when the program is linked. */
static const char *find_outdated(void)
{
    return NULL;
}
#endif

respite_code rsp_libraries_check(respite_error *error)
{
    const char *name = find_outdated();
    if (!name)
        return RESPITE_OK;
    return rsp_fail(error, RESPITE_ERROR_INVALID,
                    "librespite-%s is 0.1.0 but librespite is " RESPITE_VERSION
                    ": install all of Respite's libraries from one release",
                    name);
}
