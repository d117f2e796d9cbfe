/*
 * A POST to a service that honours idempotency keys, so that a lost answer can be retried.
 *
 *   cc http.c $(pkg-config --cflags --libs respite-curl)
 *   ./a.out http://localhost:8080/v1/charges '{"amount": 4999, "currency": "USD", "order_id": "A"}'
 */
#include <respite/curl.h>

#include <stdio.h>
#include <string.h>

static int charge(respite_dependency *payments, const char *url, const char *json)
{
    const char *headers[] = {"Content-Type: application/json", NULL};
    respite_request request = {
        .method = "POST", .url = url, .headers = headers, .body = json, .body_size = strlen(json)};
    respite_response response;
    int status = 0;

    switch (respite_perform(payments, &request, &response)) {
    case RESPITE_SUCCEEDED:
        printf("%d %s\n", response.status, response.body);
        break;
    case RESPITE_FAILED:
        fprintf(stderr, "not charged (%s) %s\n", respite_reason_name(response.reason),
                response.error.message);
        status = 1;
        break;
    case RESPITE_UNKNOWN:
        /* Keep the key. Sending again with it, and with in_doubt set, cannot charge twice. */
        fprintf(stderr, "perhaps charged; the key was %s\n", response.key);
        status = 3;
        break;
    }
    respite_response_free(&response);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s URL JSON\n", argv[0]);
        return 2;
    }
    /* Open a dependency once, and share it: it holds the connections, budget and breaker. */
    respite_error error;
    respite_dependency *payments = respite_open("payments", "idempotency.keys=send", &error);
    if (!payments) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    int status = charge(payments, argv[1], argv[2]);
    respite_close(payments);
    return status;
}
