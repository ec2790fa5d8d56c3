/* A library that is loaded and unloaded while the program is sampled. */
#include "work.h"

void plugin_work(double seconds) { BURN(seconds); }
