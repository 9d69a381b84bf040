/* The compilation of the C library. */
#include "without_python.h"

#define __pyx_module_is_main_gdcore___capi__library gdk_library_is_main

/* The build hides every symbol but those declared here. */
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#include "gdcore.h"
void gdk_get_services(void *out);
#ifdef __GNUC__
#pragma GCC visibility pop
#define gdk_alloca __builtin_alloca
#else
#include <malloc.h>
#define gdk_alloca _alloca
#endif

#include "library.c"
#include "texts.h"
