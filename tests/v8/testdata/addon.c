/* An add-on whose function "visit" calls its argument. It declares what it needs of Node-API, and so needs no headers. */
#include <stddef.h>

typedef void *handle;
int napi_get_cb_info(handle env, handle info, size_t *count, handle *arguments, handle *receiver, void **data);
int napi_call_function(handle env, handle receiver, handle function, size_t count, const handle *arguments, handle *result);
int napi_create_function(handle env, const char *name, size_t length, handle (*call)(handle, handle), void *data, handle *result);
int napi_set_named_property(handle env, handle object, const char *name, handle value);

__attribute__((noinline)) handle call_visitor(handle env, handle receiver, handle visitor)
{
	handle result = NULL;
	return napi_call_function(env, receiver, visitor, 0, NULL, &result) ? NULL : result;
}

handle visit(handle env, handle info)
{
	size_t count = 1;
	handle visitor, receiver;
	napi_get_cb_info(env, info, &count, &visitor, &receiver, NULL);
	return call_visitor(env, receiver, visitor) ? receiver : NULL;
}

handle napi_register_module_v1(handle env, handle exports)
{
	handle function;
	napi_create_function(env, "visit", 5, visit, NULL, &function);
	napi_set_named_property(env, exports, "visit", function);
	return exports;
}
