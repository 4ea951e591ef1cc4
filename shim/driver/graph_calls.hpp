// The driver calls that pause points inside graphs need.
#pragma once

#include "shim/driver/library.hpp"

namespace cugate::driver {

struct GraphCalls {
  CUGATE_CALL(cuGraphClone);
  CUGATE_CALL(cuGraphDestroy);
  CUGATE_CALL(cuGraphGetNodes);
  CUGATE_CALL(cuGraphGetEdges_v2);
  CUGATE_CALL(cuGraphNodeFindInClone);
  CUGATE_CALL(cuGraphNodeGetType);
  CUGATE_CALL(cuGraphKernelNodeGetAttribute);
  CUGATE_CALL(cuGraphMemcpyNodeGetParams);
  CUGATE_CALL(cuGraphAddDependencies_v2);
  CUGATE_CALL(cuGraphRemoveDependencies_v2);
  CUGATE_CALL(cuGraphAddBatchMemOpNode);
  CUGATE_CALL(cuGraphAddEventRecordNode);
  CUGATE_CALL(cuGraphInstantiateWithFlags);
  CUGATE_CALL(cuGraphExecUpdate_v2);
  CUGATE_CALL(cuGraphExecDestroy);
  CUGATE_CALL(cuGraphNodeSetEnabled);
  CUGATE_CALL(cuGraphNodeSetParams);
  CUGATE_CALL(cuGraphKernelNodeSetParams);
  CUGATE_CALL(cuGraphKernelNodeSetParams_v2);
  CUGATE_CALL(cuGraphMemcpyNodeSetParams);
  CUGATE_CALL(cuGraphMemsetNodeSetParams);
  CUGATE_CALL(cuGraphHostNodeSetParams);
  CUGATE_CALL(cuGraphBatchMemOpNodeSetParams);
  CUGATE_CALL(cuGraphEventRecordNodeSetEvent);
  CUGATE_CALL(cuGraphEventWaitNodeSetEvent);
};

}  // namespace cugate::driver
