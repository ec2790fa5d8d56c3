/* How play.c, in the driver's place, tells the stand-in for libcupti what happens. */
#include <cupti.h>

extern int64_t clock_offset_ns;
void announce(CUpti_CallbackDomain domain, uint32_t id, const void *data);
void add_record(const CUpti_Activity *record, size_t bytes);
void deliver_records(size_t dropped);
