/* Marks the places where a race has its narrowest window. */
#pragma once

static inline void chaos_point(void)
{
}
