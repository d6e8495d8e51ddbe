/* A library whose constructor waits for the program, while dlopen holds the loader's lock. */
#include "waiting_module.h"

#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void wait_for_program(void)
{
    char byte = 0;
    if (write(MODULES_SOCKET, &byte, 1) != 1 || read(MODULES_SOCKET, &byte, 1) != 1)
        abort();
}
