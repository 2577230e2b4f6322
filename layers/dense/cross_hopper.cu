#include "shoal/framework/fused_product_hopper.h"
#include "shoal/layers/dense/cross_epilogues.h"

namespace shoal {

void fuse_on_hopper(Device& device, const Tensor& a, const Tensor& b, const CrossForward& epilogue) {
  hopper::launch_fused_product<false>(device, a, b, epilogue);
}

void fuse_on_hopper(Device& device, const Tensor& a, const Tensor& b, const CrossBackward& epilogue,
                    TensorBuffer& runs) {
  hopper::launch_fused_product<true>(device, a, b, epilogue,
                                     runs.resize(ceil_div(a.rows, hopper::kTileRows), b.rows));
}

void fuse_on_hopper(Device& device, const Tensor& a, const Tensor& b, const AddProduct& epilogue) {
  hopper::launch_fused_product<true>(device, a, b, epilogue);
}

}  // namespace shoal
