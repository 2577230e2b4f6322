#include "shoal/framework/error.h"
