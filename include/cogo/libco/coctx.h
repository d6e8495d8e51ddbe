/* Programs include this without using it. cogo offers no bare contexts. */
#include <stdlib.h>
