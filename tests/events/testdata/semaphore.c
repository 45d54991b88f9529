/* Hits a static probe a thousand times from its constructor on, if the probe's semaphore says that someone listens. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdlib.h>
#include <sys/sdt.h>
#include <unistd.h>

__attribute__((used, section(".probes"), visibility("hidden"))) volatile unsigned short shop_sale_semaphore;

__attribute__((constructor)) static void opens(void)
{
	for (int i = 0; getenv("PATIENT") && !shop_sale_semaphore && i < 10000; i++)
		usleep(1000);
	if (shop_sale_semaphore)
		STAP_PROBE(shop, sale);
}

#ifndef LIBRARY
int main(void)
#else
int sells(void)
#endif
{
	for (int i = 1; i < 1000; i++)
		if (shop_sale_semaphore)
			STAP_PROBE(shop, sale);
	return 0;
}
