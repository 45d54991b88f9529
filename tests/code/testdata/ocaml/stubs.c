#include <caml/callback.h>
#include <caml/mlvalues.h>

value spin_in_c(value unit)
{
	for (long i = 0; i < 1000000; i++)
		__asm__ volatile("");
	return unit;
}

value call_back(value function)
{
	caml_callback(function, Val_unit);
	return Val_unit;
}
