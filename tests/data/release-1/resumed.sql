-- True once the restored dump's tie is settled, and the calls that it had yet to make have gone out.
SELECT EXISTS (SELECT FROM subscriptions WHERE (id, plan) = ('sub_tied', 'fetched'))
   AND ARRAY(SELECT what FROM sent) @> '{busy,slow,queued,unread,ch_unread}';
