/* Code that needs no relocation, and whose frames keep no frame pointer. */
__attribute__((noinline)) static void NAME(inner)(void (*work)(void))
{
	volatile char room[ROOM];
	room[0] = 1;
	work();
	room[0]++;
}

void NAME(outer)(void (*work)(void))
{
	volatile char room[3 * ROOM];
	room[0] = 1;
	NAME(inner)(work);
	room[0]++;
}
