#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : 0;
    return library ? ((int (*)(void))dlsym(library, "use_cogo"))() : 2;
}
