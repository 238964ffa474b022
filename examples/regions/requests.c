/* Serves twenty requests, each of which computes and then waits. */
#include "region.h"

__attribute__((noinline)) double add_up(void)
{
    volatile double sum = 0;
    for (int i = 1; i < 5000000; i++)
        sum += 1.0 / i;
    return sum;
}

int main(void)
{
    for (int i = 0; i < 20; i++) {
        region_enter("request");

        region_enter("compute");
        add_up();
        region_leave();

        region_enter("reply");
        usleep(5000);
        region_leave();

        region_leave();
    }
}
