/*
 * A payment that survives a crash. Kill this program at any moment, and run it again with the same
 * order: it finds out what became of the first try, and charges only if that did not.
 *
 *   cc payer.c $(pkg-config --cflags --libs respite-curl respite-ledger)
 *   ./a.out keys.db http://localhost:8080/v1/charges A-1 \
 *       'reconcile.url=http://localhost:8080/v1/charges/by-order/{id} reconcile.absent=404'
 */
#include <respite/curl.h>
#include <respite/ledger.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Long enough for a dead run's lease to end, and for reconcile.settle to pass after that. */
#define PATIENCE (180 * RESPITE_SECOND)

static respite_outcome charge(respite_dependency *payments, respite_ledger *ledger, const char *url,
                              const char *order)
{
    const char *headers[] = {"Content-Type: application/json", NULL};
    char json[200];
    snprintf(json, sizeof json, "{\"amount\": 4999, \"currency\": \"USD\", \"order_id\": \"%s\"}",
             order);
    /* The key comes from the order, so every run has the same one. */
    respite_request request = {.method = "POST",
                               .url = url,
                               .headers = headers,
                               .body = json,
                               .body_size = strlen(json),
                               .key = order,
                               .ledger = ledger};
    respite_response response;
    respite_outcome outcome = respite_perform(payments, &request, &response);
    if (outcome == RESPITE_SUCCEEDED)
        printf("%s\n", response.body);
    else
        fprintf(stderr, "%s: %d %s\n", respite_outcome_name(outcome), response.status,
                response.error.message);
    /* A ledger that was not reached cannot say what an earlier run did. */
    if (outcome == RESPITE_FAILED && response.attempt_count == 0 && !response.replayed)
        outcome = RESPITE_UNKNOWN;
    respite_response_free(&response);
    return outcome;
}

/* While the outcome is unknown, each try makes one status query, and sends nothing. */
static int pay(respite_dependency *payments, respite_ledger *ledger, const char *url,
               const char *order)
{
    respite_time give_up = respite_now() + PATIENCE;
    respite_outcome outcome;
    while ((outcome = charge(payments, ledger, url, order)) == RESPITE_UNKNOWN &&
           respite_now() < give_up)
        sleep(1);
    return outcome == RESPITE_SUCCEEDED ? 0 : outcome == RESPITE_FAILED ? 1 : 3;
}

int main(int argc, char **argv)
{
    if (argc != 5 || strlen(argv[3]) > 64 || strpbrk(argv[3], "\"\\")) {
        fprintf(stderr, "usage: %s LEDGER URL ORDER SETTINGS\n", argv[0]);
        return 2;
    }
    char settings[1024];
    snprintf(settings, sizeof settings, "idempotency.keys=enforce %s", argv[4]);
    respite_error error;
    respite_dependency *payments = respite_open("payments", settings, &error);
    respite_ledger *ledger = payments ? respite_ledger_open(argv[1], NULL, &error) : NULL;
    int status = ledger ? pay(payments, ledger, argv[2], argv[3]) : 2;
    if (!ledger || respite_ledger_close(ledger, &error) != RESPITE_OK)
        fprintf(stderr, "%s\n", error.message);
    respite_close(payments);
    return status;
}
