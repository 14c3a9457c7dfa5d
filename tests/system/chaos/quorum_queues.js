/** Tells a message that is stuck in the broker from one that has gone. */
export function queueStates([node]) {
  const columns = ["name", "state", "messages_ready", "messages_unacknowledged", "consumers"];
  return node.ctl("list_queues", "--timeout", 20, ...columns, "leader", "online").catch(String);
}

/**
 * When a node dies, a quorum queue takes back the messages of that node's consumers, except of one
 * that was already cancelled. Only a new leader finds that such a consumer has gone. An election
 * closes no connection, so it frees no message that a running host holds.
 */
export function electNewLeaders([node]) {
  return node.ctl(
    "eval",
    `[rabbit_quorum_queue:transfer_leadership(Q,
        hd([node() | nodes()] -- [element(2, amqqueue:get_pid(Q))]))
      || Q <- rabbit_amqqueue:list(), amqqueue:get_type(Q) == rabbit_quorum_queue].`,
  );
}
