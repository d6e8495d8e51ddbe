unit_tests += {'signal_delivery': [files('ordinary.c', 'own.c'), cogo_dep]}
