// Boost.Context. One fiber works, or with an argument it does little but switch.
#include <boost/context/fiber.hpp>

#include "work.h"

using boost::context::fiber;

FRAME void works(fiber &) { spin(); }

FRAME void switches(fiber &other)
{
	while (has_time())
		for (int i = 0; i < 100000; i++)
			other = std::move(other).resume();
}

int main(int argc, char **)
{
	fiber worker([argc](fiber &&caller) {
		(argc > 1 ? switches : works)(caller);
		return std::move(caller);
	});
	while (worker)
		worker = std::move(worker).resume();
}
