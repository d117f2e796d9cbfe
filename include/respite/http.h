/*
 * Deadlines and keys on the wire, for servers and for clients of your own. Part of librespite.
 * Every function here is thread-safe.
 */
#ifndef RESPITE_HTTP_H
#define RESPITE_HTTP_H

#include <respite/respite.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Reads a caller's deadline from Respite-Timeout-Ms, grpc-timeout or
 * x-envoy-expected-rq-timeout-ms. Start from RESPITE_NEVER, pass each request header in turn with
 * the moment that the request arrived, and keep the result: the earliest wins, and other headers
 * and junk change nothing.
 */
RESPITE_API RESPITE_MUST_USE respite_time respite_read_deadline(respite_time deadline,
                                                                const char *name, const char *value,
                                                                respite_time arrived);

/* Room for the longest key, 255 bytes, and its NUL. */
#define RESPITE_KEY_SIZE 256

/* Writes a new UUIDv4 from the operating system's randomness. */
RESPITE_API RESPITE_MUST_USE respite_code respite_new_key(char key[RESPITE_KEY_SIZE],
                                                          respite_error *error);

/* Reads the value of an Idempotency-Key header, in which "abc" and abc are one key. */
RESPITE_API RESPITE_MUST_USE respite_code respite_read_key(const char *value, size_t size,
                                                           char key[RESPITE_KEY_SIZE],
                                                           respite_error *error);

#ifdef __cplusplus
}
#endif

#endif
