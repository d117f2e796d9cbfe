respite_test(test_base_units SOURCES test_units.c ../engine/rig.c)
