/* A library with thread-local data of both kinds, which process.c loads. */
static _Thread_local int dynamic = 40;
static _Thread_local int fixed __attribute__((tls_model("initial-exec"))) = 2;

__attribute__((visibility("default"))) int add_to_locals(int number);

int add_to_locals(int number)
{
    dynamic += number;
    fixed += number;
    return dynamic + fixed;
}
