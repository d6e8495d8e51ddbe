/* Programs include this without using it. The types that libco defines here are opaque. */
#include "co_routine.h"
