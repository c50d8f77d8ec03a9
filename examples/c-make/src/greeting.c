#include "greeting.h"

const char *greeting(void)
{
	return "Hello";
}
