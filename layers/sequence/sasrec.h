#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "sasrec": the blocks of Kang and McAuley, "Self-Attentive Sequential Recommendation" (2018), as the HSTU
// paper runs them. Keys and values come from the raw input, and the residuals from the normalised one.
//   z  = norm(norm(x) + attention(norm(x) Q, x K, x V) O)
//   x <- z + drop(drop(relu(z F1)) F2)
Value make_sasrec(LayerSpec& spec);

}  // namespace shoal
