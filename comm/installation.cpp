#include "shoal/comm/installation.h"

#include <mpi.h>

#include <algorithm>
#include <array>

namespace shoal {

std::string mpi_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  // The rest tells how it was built.
  std::string name(text.data());
  name = name.substr(0, name.find_first_of(",\n"));
  std::ranges::replace(name, '\t', ' ');
  return name;
}

}  // namespace shoal
