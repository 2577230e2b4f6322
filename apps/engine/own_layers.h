// The types of layers that users have registered. Any thread may call these.
#pragma once

#include "shoal/engine/extension.h"
#include "shoal/framework/graph_loader.h"

namespace shoal {

// Refuses a type whose description is incomplete, or whose name or keys Shoal cannot take.
void require_well_formed(const LayerType& type);

// All or none. `origin` names who brings them, in the message about a name that is taken.
void add_own_types(const std::vector<LayerType>& types, const std::string& origin);

// By name.
std::vector<LayerType> own_types();

// `builtin` and the users' types.
LayerRegistry with_own_types(LayerRegistry builtin);

// Adds an entry as a layer of this type, which need not be registered.
Value add_own_layer(LayerSpec& spec, const LayerType& type);

}  // namespace shoal
