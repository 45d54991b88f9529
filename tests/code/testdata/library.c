void empty(void) {}

void calls_back(void (*function)(void))
{
	char bytes[300];
	function();
	__asm__ volatile("" : : "r"(bytes) : "memory");
}
