package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-ml/sluice/function/data"
)

// RedeliveryDays outlasts the 31 days for which Pub/Sub can keep a message.
const RedeliveryDays = 32

// claimMessageIDs notes some records' ids, and leaves out those whose id is
// known. Each batch also prunes more old ids than it adds.
func (c *claim) claimMessageIDs(ctx context.Context, tx *Tx, batch *data.Batch, records []int) error {
	recordOf := make(map[string]int, len(records))
	ids := make([][]byte, 0, len(records))
	for _, record := range records {
		id := indexable(batch.Records[record].ID)
		if _, repeated := recordOf[id]; repeated {
			batch.MarkDuplicate(record)
			continue
		}
		recordOf[id] = record
		ids = append(ids, []byte(id))
	}
	// The partition's lock keeps other writers out, so ON CONFLICT's cost is spared.
	rows, _ := tx.Query(ctx, `
		WITH given AS MATERIALIZED (
			SELECT id, (SELECT true FROM sluice.message_ids m WHERE partition_id = $1 AND m.id = u.id) AS known
			FROM unnest($2::bytea[]) u (id)
		), added AS (INSERT INTO sluice.message_ids (partition_id, id) SELECT $1, id FROM given WHERE known IS NULL)
		SELECT id FROM given WHERE known`, c.id, ids)
	var id []byte
	_, err := pgx.ForEachRow(rows, []any{&id}, func() error {
		batch.MarkDuplicate(recordOf[string(id)])
		return nil
	})
	if err != nil {
		return fmt.Errorf("claim message ids: %w", err)
	}
	tx.Defer(`
		DELETE FROM sluice.message_ids WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM sluice.message_ids WHERE partition_id = $1 AND seen_at < now() - $2::interval ORDER BY seen_at LIMIT $3))`,
		c.id, RedeliveryDays*24*time.Hour, 2*len(ids)+100)
	return nil
}

// indexable hashes a long id. Short ones stay as they are, since Pub/Sub's
// mostly rise and so keep to the same pages of the index.
func indexable(id string) string {
	if len(id) < sha256.Size {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return string(sum[:])
}
