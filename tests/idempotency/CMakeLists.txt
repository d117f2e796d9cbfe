respite_test(test_idempotency_record SOURCES test_record.c LINK respite-ledger-static)
respite_test(test_idempotency_content SOURCES test_content.c LINK respite-ledger-static)
