#pragma once

#include "shoal/engine/model.h"
#include "shoal/engine/spellings.h"

namespace shoal {

// Collective. Gives a new model the weights that [warm_start] chooses from another job's checkpoint, and
// returns a line that tells the user which.
std::string start_warm(Context& context, const Job::WarmStart& choice, Model& model, Spellings& spellings);

}  // namespace shoal
