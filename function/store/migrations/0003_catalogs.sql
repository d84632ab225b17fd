-- The statements of interactive mode, which its servers share.
CREATE TABLE sluice.catalogs (
  name       text PRIMARY KEY, -- the servers' --name; '' if they have none
  pipeline   text NOT NULL,    -- the key of the progress: name, or else the first table ever written
  version    bigint NOT NULL,  -- rises when what runs changes; a batch commits only under the current one
  statements text[] NOT NULL   -- as written, with no variable expanded
);
