respite_test(test_idempotency_record SOURCES test_record.c LINK respite-ledger-static)
