/* Uses all four libraries together: one keyed POST to argv[1], under the policy in respite.yaml. */
#include <respite/config.h>
#include <respite/curl.h>
#include <respite/ledger.h>
#include <respite/transaction.h>

#include <stdio.h>

/* Programs keep these in their own memory, so their sizes are part of the ABI. */
#if UINTPTR_MAX == UINT64_MAX
_Static_assert(sizeof(respite_error) == 512, "ABI");
_Static_assert(sizeof(respite_call) == 384, "ABI");
_Static_assert(sizeof(respite_step) == 16, "ABI");
_Static_assert(sizeof(respite_ending) == 40, "ABI");
_Static_assert(sizeof(respite_response_header) == 16, "ABI");
_Static_assert(sizeof(respite_attempt) == 224, "ABI");
_Static_assert(sizeof(respite_response) == 944, "ABI");
_Static_assert(sizeof(respite_request) == 208, "ABI");
_Static_assert(sizeof(respite_curl_call) == 2432, "ABI");
_Static_assert(sizeof(respite_curl_options) == 104, "ABI");
_Static_assert(sizeof(respite_ledger_options) == 64, "ABI");
_Static_assert(sizeof(respite_record_filter) == 80, "ABI");
_Static_assert(sizeof(respite_reconciler) == 64, "ABI");
_Static_assert(sizeof(respite_field) == 16, "ABI");
_Static_assert(sizeof(respite_incoming) == 88, "ABI");
_Static_assert(sizeof(respite_answer) == 72, "ABI");
#endif

int main(int argc, char **argv)
{
    respite_error error = {0};
    respite_config *config = respite_config_load("respite.yaml", &error);
    const respite_policy *policy = config ? respite_config_policy(config, "api", &error) : NULL;
    respite_dependency *api = policy ? respite_open_policy("api", policy, &error) : NULL;
    respite_ledger *ledger = api ? respite_ledger_open("keys.db", NULL, &error) : NULL;
    if (!ledger || argc != 2) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }

    respite_request request = {.method = "POST", .url = argv[1], .key = "k", .ledger = ledger};
    respite_response response;
    respite_outcome outcome = respite_perform(api, &request, &response);
    puts(response.body);
    respite_response_free(&response);
    respite_ledger_close(ledger, NULL);
    respite_close(api);
    respite_config_free(config);
    return outcome != RESPITE_SUCCEEDED;
}
