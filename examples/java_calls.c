/* Tasks that call Java through JNI. The virtual machine ties its state to a kernel thread and to
 * that thread's stack, so each such task has a thread of its own. */
#include <cogo.h>

#include <jni.h>
#include <stdio.h>
#include <stdlib.h>

enum { TASKS = 8, CALLS = 400 };

static JavaVM *machine;
static co_chan *numbers;

static bool java_prints_it_right(JNIEnv *java, int number)
{
    jclass integer = (*java)->FindClass(java, "java/lang/Integer");
    jmethodID to_hex =
        (*java)->GetStaticMethodID(java, integer, "toHexString", "(I)Ljava/lang/String;");
    jstring text = (*java)->CallStaticObjectMethod(java, integer, to_hex, number);
    if ((*java)->ExceptionCheck(java))
        return false;
    /* The references stay valid while the task waits. */
    co_sleep(CO_US(100));
    const char *digits = (*java)->GetStringUTFChars(java, text, NULL);
    bool right = strtol(digits, NULL, 16) == number;
    (*java)->ReleaseStringUTFChars(java, text, digits);
    (*java)->DeleteLocalRef(java, text);
    (*java)->DeleteLocalRef(java, integer);
    return right;
}

static void collect_garbage(JNIEnv *java)
{
    jclass system = (*java)->FindClass(java, "java/lang/System");
    (*java)->CallStaticVoidMethod(java, system,
                                  (*java)->GetStaticMethodID(java, system, "gc", "()V"));
    (*java)->DeleteLocalRef(java, system);
}

static int serve(void *unused)
{
    (void)unused;
    JNIEnv *java;
    if ((*machine)->AttachCurrentThread(machine, (void **)&java, NULL) != JNI_OK)
        return -EAGAIN;
    int error = 0;
    for (int number; !error && !co_chan_recv(numbers, &number, CO_FOREVER);) {
        error = java_prints_it_right(java, number) ? 0 : -EPROTO;
        if (number % 100 == 0)
            collect_garbage(java);
    }
    (*machine)->DetachCurrentThread(machine);
    return error;
}

int main(void)
{
    /* The virtual machine's handler for SIGSEGV passes on to cogo's, so cogo starts first. */
    JNIEnv *java;
    JavaVMInitArgs arguments = {.version = JNI_VERSION_10};
    if (co_start(NULL) || JNI_CreateJavaVM(&machine, (void **)&java, &arguments) != JNI_OK)
        return 1;
    numbers = co_chan_new(sizeof(int), 0);
    co_scope *scope = numbers ? co_scope_begin(0) : NULL;
    if (!scope)
        return 1;
    int error = 0;
    for (int i = 0; i < TASKS && !error; i++)
        error = co_scope_spawn(scope, &(co_attr){.own_thread = true}, serve, NULL, CO_FOREVER);
    for (int number = 0; number < CALLS && !error; number++)
        error = co_chan_send(numbers, &number, CO_FOREVER);
    co_chan_close(numbers);
    error |= co_scope_end(scope);
    printf("%d calls into Java %s\n", CALLS, error ? "went wrong" : "gave the right answers");
    return (*machine)->DestroyJavaVM(machine) != JNI_OK || error;
}
