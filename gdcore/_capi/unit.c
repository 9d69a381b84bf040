/* The compilation of the C library. */
#include "without_python.h"

#define __pyx_module_is_main_gdcore___capi__library gdk_library_is_main

#define GDK_QUOTE(word) #word
#define GDK_TEXT(macro) GDK_QUOTE(macro)
#define GDK_VERSION GDK_TEXT(GDK_VERSION_WORD)

/* The build hides every symbol but those declared here. */
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#include "gdcore.h"
#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#include "library.c"
