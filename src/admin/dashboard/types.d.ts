// The parts of the API's objects that the dashboard reads. Figures that the broker leaves out
// until something has happened are optional.

export type Table = Record<string, unknown>;
export type MessageStats = Record<string, { rate: number } | undefined>;

export interface Paged<Item> {
  items: Item[];
  page: number;
  page_count: number;
  filtered_count: number;
}

export interface User {
  name: string;
  tags: string[];
}

export interface Permission {
  vhost: string;
  configure: string;
  write: string;
  read: string;
}

export interface Backlog {
  messages_ready?: number;
  messages_unacknowledged?: number;
}

export interface Overview {
  product_version: string;
  message_stats?: MessageStats;
  queue_totals?: Backlog;
  object_totals: Record<string, number | undefined>;
}

export interface BrokerNode {
  uptime: number;
  mem_used: number;
  mem_limit: number;
  mem_alarm: boolean;
  disk_free: number;
  disk_free_limit: number;
  disk_free_alarm: boolean;
}

export interface Shard {
  shard: number;
  cpu: number | null;
  load: number;
  connections: number;
  queues: number;
  disk_bytes: number;
}

export interface Histogram {
  percentiles: Record<string, number>;
  curve: [quantile: number, value: number][];
}

export interface Latency {
  window_seconds: number | null;
  histograms: Record<string, Histogram>;
}

/** A queue or an exchange. */
export interface Named {
  vhost: string;
  name: string;
}

export interface Declared extends Named {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  exclusive?: boolean;
  internal?: boolean;
  arguments: Table;
  policy?: string | null;
  message_stats?: MessageStats;
}

export interface Queue extends Declared, Backlog {
  shard: number;
  consumers?: number;
  messages_delayed?: number;
  message_bytes_ready?: number;
  effective_policy_definition?: Table;
  consumer_details?: Consumer[];
}

export interface Consumer {
  consumer_tag: string;
  ack_required: boolean;
  prefetch_count: number;
  channel_details: { connection_name: string };
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
  properties_key: string;
}

export interface Connection extends Named {
  user: string;
  state?: string;
  shard: number;
  ssl: boolean;
  channels?: number;
  connected_at: number;
  recv_oct_details?: { rate: number };
  send_oct_details?: { rate: number };
  client_properties?: Table;
}

export interface Channel {
  number: number;
  confirm: boolean;
  consumer_count: number;
  prefetch_count: number;
  messages_unacknowledged: number;
  message_stats?: MessageStats;
}

export interface Message {
  exchange: string;
  routing_key: string;
  redelivered: boolean;
  properties: Table;
  payload: string;
  payload_bytes: number;
  payload_encoding: string;
}

export interface Route {
  queues: { name: string; shard: number }[];
  held_by: string[];
}

/** What every page is given. */
export interface Session {
  user: User;
  administers: boolean;
  monitors: boolean;
  vhosts: string[];
  overview: Overview;
  /** Absent for a user who may not monitor the broker. */
  node?: BrokerNode;
}
