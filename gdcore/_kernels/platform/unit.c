/* One compilation of the kernels or of the solver, for the element type GDK_BITS and the
 * compiler's instruction set. Its one export is GDK_FILL. */
#include "without_python.h"

#define GDK_PASTE(a, b) a##b
#define GDK_JOIN(a, b) GDK_PASTE(a, b)
#define __pyx_module_is_main_gdcore___kernels__kernels GDK_JOIN(GDK_FILL, _is_main)
#define __pyx_module_is_main_gdcore___kernels__solver__kernels GDK_JOIN(GDK_FILL, _is_main)

/* `cdef inline` kernels are specialized by their constant arguments, so it is not a mere hint. */
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif

#include "kernels.c"

void GDK_FILL(void *table) { gdk_fill(table); }
