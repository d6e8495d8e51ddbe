/* Loaded with dlopen, so that each identity gets its thread-local data at the first use. */
void set_module_local(int value);

_Thread_local volatile int module_local;

void set_module_local(int value)
{
    module_local = value;
}
